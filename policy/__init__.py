"""The data: profiles, traces, the syscall table and the reference evaluator."""
