"""How totals, notes, units and the names of columns are worded."""

import re

# These are also names: of a company, a river, a kind of insurance.
_SUM_WORDS = "total[et]?|totaal|sum|summe|summa|somme|suma|soma|gesamt|ergebnis|result|razem|celkem|toplam|yhteensä"
_SURE_SUM_WORDS = (
    "totals|totaux|totales|(?:grand|overall|report) totals?|sub[- ]?totals?|subtotaal|subtotale|sous-total|eindtotaal"
    "|total g[eé]n[eé]ral|total geral|totale (?:complessivo|generale)|(?:gesamt|zwischen|teil|end)(?:summe|ergebnis)"
    "|overall result|insgesamt|итого|всего|合计|总计|小计|合計|総計|小計"
)
ANY_SUM_WORD = f"{_SUM_WORDS}|{_SURE_SUM_WORDS}"
SUM_WORD = re.compile(rf"(?i)\b(?:{ANY_SUM_WORD})\b")
ONLY_SUM_WORD = re.compile(rf"(?i)\W*(?:{_SUM_WORDS})\W*")
SURE_SUM = re.compile(rf"(?i)\W*(?:(?:{_SURE_SUM_WORDS})\W*|(?:{ANY_SUM_WORD})(?: ?:.*| \(\d.*\)| (?:for|für) .+))")
BALANCE_WORDS = "balance|saldo|solde|(?:carried|brought) forward|übertrag"
BALANCE = re.compile(f"(?i){BALANCE_WORDS}")
PLACEHOLDER = re.compile(r"-{1,3}|NULL|\\N")  # Programs write it where a subtotal has no name.
AVERAGE_WORDS = "average|avg|mean|median|durchschnitt|mittelwert|moyenne|promedio|gemiddelde"
AVERAGE = re.compile(rf"(?i)\b(?:{AVERAGE_WORDS})\b")
STATISTIC = re.compile(rf"(?i)(?:grand )?(?:{AVERAGE_WORDS}|min(?:imum)?|max(?:imum)?|count):?")
_COUNTED = "rows?|row\\(s\\)|records?|items?|lines?|entries|zeilen?|datensätze|einträge|lignes?"
NOTE = re.compile(
    rf"""(?isx) \(?\d[\d,.]*\ (?:{_COUNTED})(?:\ \w+)?\)?\.?
    | \W*(?:end\ of\ (?:the\ )?(?:report|file|data|list|export)|ende\ de[rs]\ \w+)\W* | \W+(?:end|ende|eof)\W+
    | (?:page|seite)\ \d+\ ?(?:of|von|/)\ ?\d+
    | (?:report\ )?(?:generated|exported|printed|created|run|erstellt|gedruckt)(?:\ (?:by|on|at|from|am|von)\b|:).*
    | (?:sources?|notes?|quelle|stand|filters?|completion\ time|elapsed):.*
    | (?:(?:prepared|approved|checked)\ by|(?:report|run|print|export)\ (?:id|date|time)):.*
    | (?:(?:data\ )?as\ (?:of|at)|last\ (?:updated|refreshed))\b.*\d.*
    | (?:(?:number\ of\ )?(?:{_COUNTED})|(?:\w+\ )?count|anzahl):.*
    | eof | no\ (?:{_COUNTED}|data|results)(?:\ \w+){{0,3}}\.?
    | (?:[#*©]+|copyright)\ .*"""
)
END_MARK = re.compile(rf"(?i)\W*(?:end|ende|eof|trailer|trl|count|anzahl|(?:\w+ )?(?:{_COUNTED})|\w+ count)\W*")
UNIT = re.compile(r"[(\[].*[)\]]|(?:in )?(?:EUR|USD|GBP|CHF|[km]?[gml]|cm|kWh?|°[CF]|pcs|[%€$£])|\w{1,3}/\w{1,3}")
TAG = re.compile(r"#(?![a-f\d]+$)[a-z]\w*(?: ?\+\w+)*")  # Aid agencies label columns so: #org+name. A colour is none.
DATE = re.compile(r"(?:\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4})(?:[ T].*)?")
# What columns are often called, and records seldom hold.
COLUMN_NAMES = (
    "abbreviation|bedeutung|beschreibung|bezeichnung|category|code|comment|country|currency|definition|department"
    "|description|email|field|full name|id|key|kürzel|label|login|meaning|name|parameter|reason|remark|role|status"
    "|symbol|term|title|type|value|wert"
)
