"""What experiments and tests share: a real server, prompts, and scoring by a judge."""
