import pytest

from bidcast import BidcastError
from bidcast.spec import Spec, seconds


@pytest.fixture
def load(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "spec.toml").write_text(text, encoding)
        return Spec.load(tmp_path / "spec.toml")

    return read


def test_a_spec_as_people_type_it_is_the_clean_one(load):
    clean = load('currency = "JPY"\nauction = "first"\n[rates]\nEUR = 160.0\n[ad]\nc = {type="tags", openrtb=["a"]}')
    typed = 'currency = " jpy"\r\nauction = 1\r\n[rates]\r\neur = 160\r\n[ad]\r\nc = {type="tags", openrtb="a"}'
    assert load(typed, "utf-8-sig") == clean


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("currency = USD", "line 1"),
        ('currency = "dollars"', "currency = 'dollars'"),
        ('auction = "third"', "auction = 'third'"),
        ('install_window = "2"', "install_window = '2'"),
        ('timezone = "Tokyo"', "timezone = 'Tokyo'"),
        ('curency = "USD"', "curency: no such setting"),
        ("[rates]\nEUR = 0", "rates.EUR = 0"),
        ("[rates]\nEUR = nan", "rates.EUR = nan"),
        ("[rates]\nUSD = 2", "rates.USD"),
        ('[columns]\nclicks = "c"', "clicks"),
        ('[request]\nos = "text"', "request.os.type = 'text'"),
        ('[request]\nos = { type = "category", openrtb = "device..os" }', "device..os"),
        ('[request]\nos = "category"\n[ad]\nOS = "category"', "'OS' is listed twice"),
        ('[request]\ntime = "number"', "'time' cannot be listed"),
        ('request = "os"', "request = 'os'"),
        ('[win_price]\npreset = "best"', "win_price.preset = 'best'"),
        ("[response]\nlearning_rate = -1", "response.learning_rate = -1"),
    ],
)
def test_a_mistake_is_named_with_its_file(load, text, named):
    with pytest.raises(BidcastError, match=r"spec\.toml") as refusal:
        load(text)
    assert named in str(refusal.value)


def test_a_missing_or_undecodable_file_is_named(load, tmp_path):
    with pytest.raises(BidcastError, match=r"absent\.toml: No such file"):
        Spec.load(tmp_path / "absent.toml")
    with pytest.raises(BidcastError, match="UTF-8"):
        load('currency = "USD"', "utf-16")


@pytest.mark.parametrize("side", ["request", "ad"])
@pytest.mark.parametrize("name", ["bid", "won", "price", "min_to_win", "loss_code", " Click", "install", "weight"])
def test_an_outcome_is_no_feature_under_its_own_name_or_the_logs(load, side, name):
    with pytest.raises(BidcastError, match="cannot be a feature"):
        load(f'[{side}]\n"{name}" = "number"')
    with pytest.raises(BidcastError, match="cannot be a feature"):
        load(f'[columns]\n{name.strip().lower()} = "after"\n[{side}]\nAfter = "number"')


def test_a_name_that_the_spec_disowns_is_free_for_a_feature(load):
    assert list(load('[columns]\nprice = "paid"\n[ad]\nprice = "number"').ad) == ["price"]


def test_a_setting_overrides_its_preset(load):
    response = load('[response]\npreset = "paper"\nnoise = 0.3').response
    assert (response.noise, response.width, response.depth, response.optimizer) == (0.3, 32, 3, "radam")


def test_a_spec_survives_being_stored(load):
    spec = load('standard_features = true\nhalf_life = "3d"\n[win_price]\npreset = "paper"\nsigma = 0')
    assert "domain" in spec.request
    assert Spec.model_validate_json(spec.model_dump_json()) == spec


def test_durations_have_units():
    assert list(map(seconds, ["90s", "30m", "1.5 H", "2d", "1w", None])) == [90, 1800, 5400, 172800, 604800, 0]
