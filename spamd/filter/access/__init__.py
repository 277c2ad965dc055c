"""Who is calling, what they may see, and as whom they may teach."""
