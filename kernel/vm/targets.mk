VM_PACKAGES := busybox-static qemu-system-x86 xz-utils
KERNEL_PACKAGES := bc bison clang flex gcc libbpf-dev libelf-dev libssl-dev linux-source-6.12 \
	patch perl xz-utils
CRUN_PACKAGES := autoconf automake dpkg-dev gperf libcap-dev libseccomp-dev libtool libyajl-dev pkgconf

# What the guest tests run. It is built here, because compilers crawl under emulation.
GUEST := build/guest
GUEST_FILES := $(patsubst kernel/examples/%.c,$(GUEST)/%.o,$(wildcard kernel/examples/*.bpf.c)) \
	$(patsubst kernel/tests/programs/%.c,$(GUEST)/%,$(wildcard kernel/tests/programs/*.c))
GUEST_PYTEST := env PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 TERM=dumb pytest -p no:cacheprovider

.PHONY: kernel kernel-packages vm vm-packages vm-test

kernel: kernel-packages
	@kernel/vm/build

vm: all kernel vm-packages $(GUEST_FILES)
	@kernel/vm/run

# What cannot be undone, such as a filter on process 1, has a boot to itself.
vm-test: all $(VENV)/.test kernel vm-packages $(GUEST_FILES)
	@scripts/install-packages $(CRUN_PACKAGES)
	@crun=$$(kernel/crun/build) && cp "$$crun/crun" $(GUEST)
	kernel/tests/check-style
	kernel/vm/run --timeout 600 --init '$(CURDIR)/$(GUEST)/with_filter $(CURDIR)/$(GUEST)/serialize.bpf.o' \
		$(GUEST_PYTEST) --quiet kernel/tests/irreversible.py
	kernel/vm/run --timeout 1800 $(GUEST_PYTEST) kernel/tests $(PYTEST_FLAGS)

kernel-packages:
	@scripts/install-packages $(KERNEL_PACKAGES)

vm-packages:
	@scripts/install-packages $(VM_PACKAGES)

$(GUEST)/%.bpf.o: kernel/examples/%.bpf.c kernel/examples/seccomp_filter.h | kernel-packages
	@mkdir -p $(@D)
	clang -target bpf -mcpu=v3 -mllvm -no-stack-slot-sharing -O2 -g -Wall -Wextra -Werror \
		-I/usr/include/x86_64-linux-gnu -c $< -o $@

$(GUEST)/%: kernel/tests/programs/%.c | kernel-packages
	@mkdir -p $(@D)
	gcc -O2 -Wall -Wextra -Werror $< -lbpf -o $@
