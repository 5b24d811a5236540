"""The stages behind run.sh.

Planning never imports torch, scipy or matplotlib, so that a rerun with nothing to do is quick.
A job imports what it needs when it runs.
"""
