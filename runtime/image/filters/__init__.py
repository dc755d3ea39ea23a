"""Runs filters: passes of word logic over a bitmap, once or until convergence."""
