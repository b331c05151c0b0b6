"""The claims of Kim et al. (2023), tested on real data. What both studies share is here."""
