"""Tables, figures, the HTML page and saved results."""
