"""The DMN importer: decisions and business knowledge models as tables."""
