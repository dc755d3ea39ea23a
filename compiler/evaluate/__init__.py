"""Evaluation of compiled tables on examples, files of cases and frames."""
