"""What generated modules and trained models need. Never imports the compiler."""
