import pytest

from propagule import InputError
from propagule.web.catalogue import find_command, sequels, topics
from propagule.web.forms import fields_of, place_faults
from propagule.web.runs import Runs

COMMANDS = [command for topic in topics() for command in topic.commands]
GIVEN = {"counts": "uploads/1/My counts.xlsx", "trajectory": "uploads/2/season.csv", "count": "moths"}


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_a_form_has_every_setting_with_a_few_first(command):
    fields = fields_of(command.settings)
    left_off = {"file", "overwrite"} if command.name == "network convert" else set()
    assert {field.name for field in fields} == set(command.settings.model_fields) - left_off
    main = [field for field in fields if field.group == "main"]
    assert main == fields[: len(main)]
    assert {field.name for field in main} == {*command.settings.MAIN, *(each.name for each in fields if each.required)}
    assert 1 <= len(main) <= 10
    assert len({field.label for field in fields}) == len(fields)
    assert not [field.description for field in fields if "--" in field.description]


@pytest.mark.parametrize(
    ("message", "field", "see"),
    [
        ("--low must be under --high.", "low", ["high"]),
        ("COUNTS is missing.", "counts", []),
        ('My counts.xlsx, row 1: there is no column "moths".', "count", []),
        ('My counts.xlsx, sheet "A", row 4, column "moths": "x" is not a number.', "counts", []),
        ('season.csv, row 2, column "date": Say which with --date-order dmy.', "trajectory", ["date_order"]),
        ("Give --threshold or --trajectory.", "threshold", ["trajectory"]),
        ("No plan can meet these error rates.", None, []),
    ],
)
def test_a_fault_goes_beside_its_field(message, field, see):
    (fault,) = place_faults(message, find_command("monitor test").settings, GIVEN)
    assert (fault.field, fault.see) == (field, see)
    assert "--" not in fault.message


def test_a_result_is_offered_to_the_commands_that_take_it(tmp_path):
    runs = Runs(tmp_path)
    offered = {command.name: link for command, link in sequels(runs.begin("flight prepare", {}), ["hours.csv"])}
    assert offered["flight fit"] == "/commands/flight/fit?hours=runs%2F1-flight-prepare%2Fhours.csv"
    assert "monitor test" not in offered
    # A fit's sites.csv holds results, and is not a table of sites to give.
    offered = {command.name: link for command, link in sequels(runs.begin("spread fit", {}), ["sites.csv"])}
    assert offered["spread forecast"] == "/commands/spread/forecast?fit=runs%2F2-spread-fit"
    assert not {"spread backtest", "flight prepare"} & set(offered)


def test_a_wrong_name_is_a_fault_of_its_layer():
    given = {"network": "net.dne", "target": "Risk", "layer": ["Rainfall=rain.tif"]}
    (fault,) = place_faults('The network has no node "Rainfall".', find_command("riskmap apply").settings, given)
    assert fault.field == "layer"


def test_a_decimal_comma_is_explained_in_plain_words():
    settings = find_command("monitor design").settings
    with pytest.raises(InputError) as refused:
        settings.parse(given := {"threshold": "1", "k": "1,5"})
    (fault,) = place_faults(str(refused.value), settings, given)
    assert fault.message == '“Clumping (k)” is "1,5": it should be a number, with a point for decimals, such as 0.5.'


def test_degree_day_thresholds_are_offered_to_a_plan(tmp_path):
    offered = sequels(Runs(tmp_path).begin("monitor degree-days", {}), ["days.csv", "thresholds.csv"])
    assert "/commands/monitor/design?trajectory=runs%2F1-monitor-degree-days%2Fthresholds.csv" in [
        link for _, link in offered
    ]
