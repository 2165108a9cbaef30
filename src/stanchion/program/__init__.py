"""Stan source, its declarations, and binding and checking data."""
