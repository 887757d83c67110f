"""Every limit that decides a verdict.

These are part of the store format: a replay must meet the same limits as the first fold, so none
of them is a setting.
"""

from typing import Final

# Sizes. Kafka's default for a batch of records is a little over 1,048,576 bytes.
record_bytes_max: Final = 1_000_000
command_bytes_max: Final = 900_000
result_bytes_max: Final = 900_000
row_bytes_max: Final = 920_000  # a row may hold a whole command or result, and its own name
page_bytes_max: Final = 900_000
parked_bytes_max: Final = 600_000  # base64 adds a third

key_chars_max: Final = 512
id_chars_max: Final = 256
actor_chars_max: Final = 256
value_depth_max: Final = 64
name_part_chars_max: Final = 1024  # a longer part of a row's name ends in a digest
message_chars_max: Final = 2000
atomic_commands_max: Final = 1000

page_rows_max: Final = 10_000
page_rows_default: Final = 1000

# Time.
future_ms_max: Final = 3_600_000
id_window_ms_default: Final = 7 * 86_400_000

# Sweeps: one step is owed for so many commands and rows written, which outpaces the writers.
sweep_rows_max: Final = 500
sweep_every_writes: Final = 100
sweep_steps_per_tick: Final = 4
