"""The C4.5 learner, laid out as in YaDT. Start reading at `learner.py`."""
