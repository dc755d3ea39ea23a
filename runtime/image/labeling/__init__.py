"""Connected components: pack an image, link its runs, number them, then paint or measure."""
