"""The data: profiles, traces, rules, the syscall table and the reference evaluator."""
