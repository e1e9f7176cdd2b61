"""Judge the default fits on random designs, against independent answers.

A world is one design and one data set, drawn from a seed. A stratum is one kind of world. Each
family's module has `STRATA`, a dict of functions from a NumPy generator to a `Verdict`, and the
`TARGETS` that every stratum must meet.
"""
