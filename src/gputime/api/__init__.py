"""What `import gputime` offers."""
