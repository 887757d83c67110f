"""A chat history in which editing a message starts a branch, and nothing is overwritten.

Run it with `python examples/chat.py TARGET`, where the target is a folder or a worker's address.
"""

import sys

import foldbox


class Chat:
    """One conversation. A message's tag is its speaker, and `tip` is where the talk has got to."""

    def __init__(self, db: foldbox.Client, user: str) -> None:
        self.db = db
        self.log = db.logs(user).new("chat")
        self.tip = self.log.id

    def say(self, speaker: str, text: str) -> str:
        """Raises `Conflict` if another window has already carried on from the same message."""
        message = {"tag": speaker, "body": text}
        (self.tip,) = self.log.append(message, below=self.tip, if_childless=True).ids
        return self.tip

    def edit(self, message: str, text: str) -> None:
        """Put new words beside a message, and carry on from them."""
        (old,) = self.log.entries([message])
        (self.tip,) = self.log.append({"tag": old.tag, "body": text}, below=old.parent).ids

    def transcript(self, tip: str) -> str:
        return "\n".join(f"  {entry.tag}: {entry.body}" for entry in self.log.last(50, tip))

    def forget_other_branches(self) -> None:
        self.log = self.db.log(self.log.compact(self.tip).log)
        self.log.wait()
        self.tip = self.log.copy_of(self.tip)


def main(target: str) -> None:
    with foldbox.connect(target) as db:
        chat = Chat(db, "user-7")
        chat.say("assistant", "What shall we cook?")
        wish = chat.say("user", "Something with leeks.")
        chat.say("assistant", "Leek and potato soup.")
        chat.edit(wish, "Something with lentils.")
        chat.say("assistant", "A dal.")

        for number, leaf in enumerate(chat.log.leaves(), 1):
            print(f"Branch {number}\n{chat.transcript(leaf.id)}")
        print("About soup:", [entry.body for entry in chat.log.subtree(contains="soup")])

        chat.forget_other_branches()
        print(f"Kept {chat.log.info().count} messages\n{chat.transcript(chat.tip)}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "chat-data")
