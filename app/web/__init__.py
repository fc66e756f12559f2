"""What a browser sees: the page at / and the plots."""
