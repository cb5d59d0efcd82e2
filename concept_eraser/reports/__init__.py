"""What the user is told and shown: reports, cards, previews and heatmaps."""
