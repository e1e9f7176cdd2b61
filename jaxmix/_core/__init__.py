"""The vocabulary that the families share, and the rules that every public call follows."""
