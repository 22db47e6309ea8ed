"""Study kinds that put the theory's claims beside measurements."""
