"""From event versions to 20-minute and hourly bins that never see the future."""
