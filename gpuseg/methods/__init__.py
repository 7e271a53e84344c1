"""The methods: summarise, solve, label. They see a `Backend`, never a device."""
