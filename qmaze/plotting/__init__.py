"""Figures and animations. Only this package imports matplotlib, and it requires no display.

`figures` has the entry points. `options` and `metrics` do not import matplotlib.
"""
