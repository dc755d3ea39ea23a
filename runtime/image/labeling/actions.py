"""The actions of a labeler's tree: the neighbouring blocks whose labels to copy.

Several, combined with `|`, are merged. BEHIND is the plane before the current one.
"""

NOTHING = -1
NEW_LABEL = 0

# Bit 9 * plane + 3 * row + column, in the 3x3x3 blocks around the current one.
BEHIND_ABOVE_LEFT = 1 << 0
BEHIND_ABOVE = 1 << 1
BEHIND_ABOVE_RIGHT = 1 << 2
BEHIND_LEFT = 1 << 3
BEHIND = 1 << 4
BEHIND_RIGHT = 1 << 5
BEHIND_BELOW_LEFT = 1 << 6
BEHIND_BELOW = 1 << 7
BEHIND_BELOW_RIGHT = 1 << 8
ABOVE_LEFT = 1 << 9
ABOVE = 1 << 10
ABOVE_RIGHT = 1 << 11
LEFT = 1 << 12
