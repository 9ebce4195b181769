"""Switch configurations, checked port by port."""
