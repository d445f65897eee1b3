"""Draws a report or a comparison, as one Matplotlib figure or as a web page.

The `*_panels` modules each make some of the panels. `content.py` puts them in sections with the
sentences and tables, and `picture.py` and `page.py` lay that content out.
"""
