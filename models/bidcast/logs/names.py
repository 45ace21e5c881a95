"""What the name of a log's column usually says about it."""

import re

from bidcast.spec import StandardColumn

# Run together and in lower case, the likeliest first.
_USUAL: dict[StandardColumn, str] = {
    "auction": "auction auctiontype at auctionmode",
    "floor": "floor floorprice bidfloor floorcpm pricefloor reserve reserveprice slotprice slotfloor slotfloorprice "
    "adslotfloor adslotfloorprice",
    "bid": "bid bidprice biddingprice bidcpm bidamount bidvalue ourbid mybid",
    "won": "won win iswon iswin haswon didwin bidwon winflag wonflag winloss",
    "price": "price payprice payingprice paidprice pricepaid paid winprice wonprice winningprice clearingprice "
    "clearprice auctionprice settlementprice chargeprice wincpm paidcpm costcpm",
    "min_to_win": "mintowin minbidtowin minimumbidtowin minimumtowin auctionmintowin",
    "loss_code": "losscode lossreason lossreasoncode auctionloss",
    "click": "click clicked isclick isclicked hasclick hasclicked didclick clk clicks clickflag clicklabel",
    "install": "install installed isinstall isinstalled hasinstall installs isattributed conversion converted "
    "isconversion isconverted hasconversion conversions conv convert",
    "weight": "weight sampleweight samplingweight rowweight",
    "request": "request bidrequest rawrequest requestjson bidrequestjson openrtb openrtbrequest requestbody",
    "imp": "imp impid impressionid",
    "time": "time timestamp ts datetime requesttime requesttimestamp requestts bidtime bidtimestamp auctiontime "
    "eventtime eventtimestamp eventts impressiontime impressiontimestamp imptime logtime timestampms tsms timems "
    "unixtime epoch createdat clicktime clicktimestamp hour date eventdate dt day",
}
USUAL = {role: names.split() for role, names in _USUAL.items()}
LABELS = ["label", "target", "y"]  # taken for the click where nothing else is


def _any_word(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(words.split())})\b")


PERSONAL = _any_word(
    r"ip ipv[46] ipaddr(ess)? ifa idf[av] [ga]aid uid uuid buyeruid cookie\w* e.?mail phone msisdn "
    r"imei mac lat lon lng latitude longitude geohash zip(code)? post(al|code) address ua user.?agent ^user$ d?p?idmd5 "
    r"d?p?idsha1 (user|device|visitor|session|android|advertising|household|ipinyou).?(id|name|hash) "
    r"(first|last|full).name"
)
OUTCOME = _any_word(
    r"(non)?cl(ic)?k(s|ed)? install(s|ed)? conv(ersions?|erted)? attribut(ed|ion) purchased? revenue payout profit "
    r"cost cpo spen[dt] paid pay(ing|price|ment) wins? winn(er|ing) won loss lost clearing outcome true "
    r"dwell (market|second|highest|bid|bidding).(price|bid) (max|our|my|final|shaded|raw).bid ^bid.(cpm|micros|usd) "
    r"^label$ ^target$ ^price log.?type"
)
HISTORY = _any_word(r"past prev(ious)? prior last recent since hist\w* avg average mean rate lifetime \d+[dhw] so.far")
IDENTIFIER = _any_word(
    r"\w*id code type key hash category cat class group cluster segment region city state dma metro country os browser "
    r"device app site channel exchange publisher placement slot format position pos width height version carrier "
    r"advertiser campaign creative brand"
)
QUANTITY = _any_word(
    r"count cnt num n total sum avg average mean rate ratio score age days hours minutes seconds ms duration length "
    r"depth frequency recency amount since today impressions views visits clicks installs sessions \d+[dhw]"
)
ROW = _any_word(r"^(id|index|row|unnamed.0)$ (row|request|req|bid|auction|event|imp|impression|transaction).?id")
AD = _any_word(
    r"creative\w* campaign\w* advertiser\w* ad.?group\w* ad.?set line.?item\w* adomain crid cid ^ad$ ad.?id brand "
    r"offer product item promoted landing key.?page"
)
DOMAIN = _any_word(r"a?domain host(name)? url referr?er")
LIST = _any_word(r"\w*tags? segments interests categories keywords ids")
COUNTRY = _any_word("country")


def words(name: str) -> str:
    """`adSlot_ID` as `ad slot id`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def compact(name: str) -> str:
    """A name as `USUAL` lists it, without a unit in brackets."""
    return words(re.sub(r"\(.*\)", "", name)).replace(" ", "")
