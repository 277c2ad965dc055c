"""What a folder is for, by the names that mail clients give it. Commands and Dovecot's scripts share this list."""

import re
import unicodedata
from functools import cache
from typing import Literal

Role = Literal["junk", "trash", "sent", "drafts", "archive"]

# A space or a hyphen stands for either, for an underscore, or for nothing.
_NAMES: dict[Role, str] = {
    "junk": """Junk, Spam, Junk E-mail, Junk Email, Junk Mail, Junk-E-Mail, Spam Mail, Bulk Mail, Spamverdacht,
        Courrier indésirable, Indésirables, Pourriel, Pourriels, Correo no deseado, No deseado, Correo basura,
        Posta indesiderata, Indesiderata, Lixo Eletrônico, Lixo Eletrónico, E-mail de Lixo, Ongewenste e-mail,
        Ongewenst, Skräppost, Uønsket mail, Uønsket post, Søppelpost, Roskaposti, Wiadomości-śmieci, Niechciane,
        Nevyžádaná pošta, Levélszemét, Gereksiz E-posta, İstenmeyen, Ανεπιθύμητα, Спам, Нежелательная почта,
        Небажана пошта, 迷惑メール, 垃圾邮件, 垃圾郵件, 정크 메일, 스팸, 스팸함, דואר זבל, البريد العشوائي""",
    # Bulk is Yahoo's junk folder and other people's newsletters. As trash, it teaches nothing.
    "trash": """Trash, Bin, Deleted, Deleted Items, Deleted Messages, Deleted Mail, Rubbish, Bulk, Papierkorb,
        Gelöscht, Recycle Bin, Wastebasket, Удаленные элементы, Удалённые элементы,
        Gelöschte Elemente, Gelöschte Objekte, Corbeille, Éléments supprimés, Papelera, Elementos eliminados,
        Cestino, Posta eliminata, Lixeira, Lixo, Itens Excluídos, Itens Eliminados, Prullenbak, Prullenmand,
        Verwijderde items, Papperskorgen, Borttagna objekt, Borttaget, Papirkurv, Slettet post, Slettede elementer,
        Roskakori, Poistetut, Kosz, Elementy usunięte, Koš, Odstraněná pošta, Kuka, Törölt elemek, Çöp Kutusu,
        Silinmiş Öğeler, Διαγραμμένα, Корзина, Удаленные, Удалённые, Кошик, Видалені, ゴミ箱, ごみ箱,
        削除済みアイテム, 已删除, 已删除邮件, 废件箱, 垃圾桶, 刪除的郵件, 휴지통, 지운 편지함, פריטים שנמחקו,
        العناصر المحذوفة""",
    "sent": """Sent, Sent Items, Sent Messages, Sent Mail, Gesendet, Gesendete Elemente, Gesendete Objekte, Envoyés,
        Éléments envoyés, Messages envoyés, Enviados, Elementos enviados, Inviata, Inviati, Posta inviata, Enviadas,
        Itens Enviados, Verzonden, Verzonden items, Skickat, Skickade objekt, Sendt, Sendt post, Sendte elementer,
        Lähetetyt, Wysłane, Elementy wysłane, Odeslané, Odeslaná pošta, Elküldött elemek, Gönderilmiş Öğeler,
        Απεσταλμένα, Отправленные, Надіслані, 送信済み, 送信済みアイテム, 送信済みトレイ, 已发送, 已发送邮件,
        寄件備份, 보낸 편지함, פריטים שנשלחו, العناصر المرسلة""",
    "drafts": """Drafts, Draft, Templates, Outbox, Unsent Messages, Entwürfe, Postausgang, Brouillons, Borradores,
        Bozze, Rascunhos, Concepten, Utkast, Kladder, Kladd, Luonnokset, Szkice, Kopie robocze, Wersje robocze,
        Koncepty, Piszkozatok, Taslaklar, Πρόχειρα, Черновики, Чернетки, 下書き, 草稿, 草稿箱, 임시 보관함, טיוטות,
        المسودات""",
    "archive": "Archive, Archives, Archiv, Archivo, Archivio, Arquivo, Archief, Arkiv, Archiwum, Архив, アーカイブ",
}
# What people call a folder of good mail, as in Spam/Ham.
GOOD = re.compile("inbox|((easy|hard)[ _-]?)?ham|no[nt]?[ _-]?(spam|junk)|good", re.I)
SPECIAL_USES: dict[str, Role] = {f"\\{role}": role for role in _NAMES}


def names(role: Role) -> list[str]:
    """The commonest first."""
    return [name.strip() for name in _NAMES[role].split(",")]


def role_of(name: str) -> Role | None:
    """`name` is one level of a folder's path, as a person sees it or as IMAP encodes it."""
    return _roles().get(plain_name(name))


def sieve_pattern(role: Role) -> str:
    """Match the names as `role_of` does, although Sieve ignores the case of ASCII letters only."""

    def spelt(letter: str) -> str:
        if letter in " -":
            return "[ _-]?"
        return letter if letter.isascii() or letter == letter.swapcase() else f"({letter}|{letter.swapcase()})"

    return "|".join(dict.fromkeys("".join(map(spelt, name)) for name in names(role)))


@cache
def _roles() -> dict[str, Role]:
    return {plain_name(name): role for role in _NAMES for name in names(role)}


def plain_name(name: str) -> str:
    return re.sub("[ _-]", "", unicodedata.normalize("NFC", decode_folder_name(name)).casefold())


def decode_folder_name(name: str) -> str:
    """From IMAP's modified UTF-7. IMAPClient's decoder would raise on a malformed name."""

    def unshifted(run: re.Match[str]) -> str:
        return f"+{run[1].replace(',', '/')}-".encode().decode("utf-7", "replace") if run[1] else "&"

    return re.sub(r"&([A-Za-z0-9+,]*)-", unshifted, name)
