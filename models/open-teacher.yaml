# The teacher and second stage of `open`.
base: accurate
terms: >-
  Trained on HaGRID (Kapitanov et al.), whose licence, a reworking of CC BY-SA 4.0, these weights carry: commercial use
  is allowed with credit, and no portrait or privacy rights are granted. Also on portraits from the US House of
  Representatives, presumed public domain. See the model card.
