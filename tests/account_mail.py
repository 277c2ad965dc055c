"""Password resets and sign-in codes in several languages. Model-written and model-labelled: all are good mail."""

from email.message import EmailMessage

# A subject and a text for a reset, then for a code.
_WORDING = {
    "en": (
        ("Reset your password", "We got a request to reset your password. Choose a new one here within an hour:"),
        ("Your sign-in code", "Your sign-in code is 482913. It expires in ten minutes. Do not share it with anyone."),
    ),
    "de": (
        ("Passwort zurücksetzen", "Sie möchten Ihr Passwort ändern? Über diesen Link wählen Sie ein neues:"),
        ("Ihr Anmeldecode", "Ihr Anmeldecode lautet 730164. Er ist zehn Minuten gültig. Geben Sie ihn nicht weiter."),
    ),
    "fr": (
        ("Réinitialisez votre mot de passe", "Vous avez demandé un nouveau mot de passe. Choisissez-le ici :"),
        ("Votre code de connexion", "Votre code de connexion est 915027. Il expire dans dix minutes."),
    ),
    "es": (
        ("Restablece tu contraseña", "Recibimos una solicitud para cambiar tu contraseña. Elige una nueva aquí:"),
        ("Tu código de acceso", "Tu código de acceso es 264810. Caduca en diez minutos. No lo compartas."),
    ),
    "pt": (
        ("Redefina sua senha", "Recebemos um pedido para redefinir a senha da sua conta. Escolha uma nova aqui:"),
        ("Seu código de acesso", "Seu código de acesso é 508346. Ele expira em dez minutos. Não o compartilhe."),
    ),
    "nl": (
        ("Stel je wachtwoord opnieuw in", "Je hebt een nieuw wachtwoord aangevraagd. Kies het via deze link:"),
        ("Je inlogcode", "Je inlogcode is 671592. De code is tien minuten geldig. Deel hem met niemand."),
    ),
    "ru": (
        ("Сброс пароля", "Мы получили запрос на сброс пароля. Задайте новый пароль по этой ссылке:"),
        ("Ваш код для входа", "Ваш код для входа: 349075. Он действует десять минут. Никому его не сообщайте."),
    ),
    "ja": (
        ("パスワードの再設定", "パスワード再設定のご依頼を受け付けました。次のリンクから設定してください。"),
        ("ログイン用の確認コード", "確認コードは 826431 です。有効期限は10分です。他の人には教えないでください。"),
    ),
}
_MAILBOXES = ("no-reply", "account", "info", "kontakt")


def account_notices():
    """Each wording as plain text and as HTML, from a service of its own."""
    notices = []
    for language, (reset, code) in _WORDING.items():
        for (subject, text), has_link in ((reset, True), (code, False)):
            for is_html in (False, True):
                number = len(notices)
                domain = f"service{number}-{language}.example"
                link = f"https://{domain}/reset?token={7919 * (number + 11) ** 3:x}" if has_link else ""
                message = EmailMessage()
                message["From"] = f"Service {number} <{_MAILBOXES[number // 3 % 4]}@{domain}>"
                message["To"] = "user@example.org"
                message["Subject"] = subject
                message["Date"] = "Tue, 03 Mar 2026 09:12:44 +0000"
                message["Message-ID"] = f"<{104729 * (number + 3):x}@{domain}>"
                if is_html:
                    button = f'<p><a href="{link}" style="color:#0b57d0">{subject}</a></p>' if link else ""
                    page = f'<table width="600"><tr><td><p>{text}</p>{button}</td></tr></table>'
                    message.set_content(f"<html><body>{page}</body></html>", subtype="html")
                else:
                    message.set_content(f"{text}\n{link}")
                notices.append(message.as_bytes())
    return notices
