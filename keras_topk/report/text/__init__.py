"""Turns a report's data into sentences and tables, for printing and for the page.

Start at `sentences.py`, which lists the questions that a report answers.
"""
