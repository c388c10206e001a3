"""From ELF files to what their code can do. Nothing here runs its input."""
