"""What one request may hold."""

BODY_BYTES = 1 << 20  # as sent, and again once unpacked
NESTING = 64
IMPRESSIONS = 100
REPEATED_BYTES = 16 << 20  # an OpenRTB body's size times its impressions, each of which reads it anew
DURATION_FLOORS = 100
CANDIDATES = 500
PAIRS = 5_000  # candidates summed over a request's impressions
BIDS = 1_000
TAGS = 1_000  # for each feature
TEXT = 16_384  # characters in a value or an id
PRICE = 1e12
