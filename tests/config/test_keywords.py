from qmaze.config.keywords import TaskSettings, TrainingSettings
from qmaze.config.schema import SETTINGS, TASK_SETTINGS, normalize_setting_name


def test_training_settings_keys_equal_schema():
    assert set(map(normalize_setting_name, TrainingSettings.__optional_keys__)) == set(SETTINGS)


def test_task_settings_keys_equal_schema():
    assert TaskSettings.__optional_keys__ == set(TASK_SETTINGS)
