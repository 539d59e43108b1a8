"""Who is compared with whom and by which matchers, up to the evidence of a study."""
