site_name: coalscope
site_description: A population's history from its genomes, with intervals that allow for linkage
use_directory_urls: false  # so that site/index.html can be read without a server
exclude_docs: |
  *.py
  __pycache__/

not_in_nav: |
  tables/*.md

nav:
  - Start here: index.md
  - Tutorials:
      - Size through time: tutorials/history.md
      - Dispersal and density: tutorials/ibd.md
      - A barrier in a landscape: tutorials/map.md
      - A split with migration: tutorials/ld.md
      - A tree with admixture: tutorials/search.md
      - Growth or sweepstakes: tutorials/sfs.md
  - Methods:
      - "history: size through time": history.md
      - "ibd: shared segments": ibd.md
      - "ibd: calling segments": calling.md
      - "ibd: maps of a landscape": maps.md
      - "ld: two-locus statistics": ld.md
      - "ld: searching for the model": search.md
      - "ld: coming from moments": moments.md
      - "sfs: fits and tests": sfs.md
      - "sfs: growth or sweepstakes": sweepstakes.md
      - "sfs: counting spectra": spectra.md
      - "sfs: coalescents": coalescents.md
  - For every method:
      - What real data do to each method: real-data.md
      - The quality check: quality.md
      - Low depth, filters and inbreeding: calls.md
      - Fits and intervals: fitting.md
      - Reports and plots: reports.md
      - Python: python.md
      - Whole genomes and clusters: clusters.md
  - Mathematics:
      - Estimates, intervals and tests: methods/engine.md
      - Checking genotypes, and missed alleles: methods/genotypes.md
      - "ld: solving the equations": methods/ld-equations.md
      - "ld: uneven maps and errors": methods/ld-observation.md
      - "ld: searching and ranking models": methods/search.md
      - "ibd: sharing, calling errors and intervals": methods/ibd.md
      - "ibd: maps": methods/maps.md
      - "sfs: fitting a spectrum": methods/sfs-fit.md
      - "sfs: pairs of linked sites": methods/pairs.md
      - "history: the curve and its band": methods/history.md
      - "history: long-range LD": methods/long-range-ld.md
  - Reference:
      - Files and limits: formats.md
      - Speed, accuracy and coverage: figures.md
      - Commands: commands.md
      - "API: shared": api/shared.md
      - "API: history": api/history.md
      - "API: ibd": api/ibd.md
      - "API: ld": api/ld.md
      - "API: sfs": api/sfs.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false  # it would need a network; Pygments colours the code instead
  navigation_depth: 4
extra_css: [style.css]

hooks: [docs/hooks.py]
markdown_extensions:
  - attr_list
  - mkdocs-click
  - pymdownx.arithmatex: {generic: true}
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            inherited_members: true
            show_if_no_docstring: true
            show_labels: false
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            show_signature_annotations: true
            line_length: 80
            merge_init_into_class: true
            members_order: alphabetical
