"""What every other folder needs: checks on settings, warnings, threads and the stored format."""
