"""The native backend, which builds steps into CPU libraries, and the use of a CPU's threads."""
