"""The vector tables that systems read words through."""
