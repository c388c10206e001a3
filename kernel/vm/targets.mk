VM_PACKAGES := busybox-static qemu-system-x86 xz-utils

.PHONY: vm-packages

vm-packages:
	@scripts/install-packages $(VM_PACKAGES)
