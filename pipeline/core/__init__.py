"""What every layer needs: errors, files and stored formats, validation, progress, and the machine's resources."""
