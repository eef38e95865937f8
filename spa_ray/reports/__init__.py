"""Statistics and pictures of runs, and the page that holds them."""
