"""The computed data as panels and a page. Only this stage needs Matplotlib and Jinja."""
