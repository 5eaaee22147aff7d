# config/bundle.yml
name: terret-fortune
requires:
  - terret/fortune
rows:
  - id: fortune
    plugin: Terret::Fortune::Tool
