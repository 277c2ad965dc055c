"""Every tuned number between a token and a verdict or a weight. docs/classifier.md explains the ideas behind them.

`python -m benchmarks.fit` fits those of the first three groups. Read them as `tuning.NAME`, so that it can vary them.
"""

# Scoring. Evidence is in log-odds, and counts are in full lessons.
HEADER_GAIN = 0.84  # For the headers and the title.
MARKUP_GAIN = 0.21  # For the links, the structure and the facts about the sender.
TEXT_GAIN = 1.46
SPELLING_GAIN = 0.33
SHORT_FIELD = 30  # Tokens that are added to each field's length, so that a few words cannot decide.
LENGTH_POWER = 0.62  # A field's evidence is divided by its length to this power.
TOKEN_SMOOTHING = 0.22
TOTAL_SMOOTHING = 200
PRIOR_SHARE = 1.8e-5  # What a built-in good message counts for, as a share of the site's total of ham.

# The verdict.
STARTING_POINT = 2.7  # The log-odds of a message with no evidence either way.
THRESHOLD = 3.75  # The log-odds at which mail is spam, once there is plenty of ham.
FEW_HAM_CAUTION = 13  # How much higher the threshold is until then.
SURE_MARGIN = 1.45  # This far past the threshold, the model is sure.
PASSAGE_WORDS = 78

# Learning.
MARGIN = 7.0  # The evidence for its label past which a lesson needs no more weight.
PLENTIFUL_MARGIN = 4.2  # The same for lessons that come in far greater numbers than those of the other class.
DOUBT = 2.6  # The evidence against its label past which a lesson is doubted.
LEAST_WEIGHT = 0.007
TOP_UPS = 3  # Older lessons that are scored again after each new one.

# These are chosen for safety, and benchmarks/influence.py and training.py check them.
LESSONS_TO_BE_READY = 20
IMBALANCE_POWER = 0.75  # The caution for little ham grows with the ratio of spam lessons to ham lessons, to this power.
FORGED_LOG_ODDS = 1.0  # Not enough for spam by itself, since mailing lists break DMARC too.
DOUBTED_HAM_TRUST = 0.25  # A new lesson is believed this far, however sure the model was of the opposite.
DOUBTED_SPAM_TRUST = 0.05
USERS_HAM_WEIGHT = 0.5  # It takes only a few false rescues to let a campaign through.
HALF_A_ROUND = 3  # The weight that one user can teach before others have taught as much,
LEAST_COST = 0.1  # of which even a lesson that the model agrees with uses this much.
SIMILAR = 0.55  # The share of their tokens that makes two messages similar. Unrelated mail shares up to 0.48.
SAME_SENDER = 0.3  # What a common sender adds to that share.
NEAR_COPY_TOKENS = 24  # A message that differs from another by fewer tokens of text is a near copy.
