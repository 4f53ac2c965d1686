import json
import random

NAMES = ["Ada", "Bo", "Chen", "Dara", "Emil", "Femi", "Gita", "Hugo", "Ines", "Jun"]
CITIES = ["Accra", "Bern", "Cusco", "Delhi", "Hanoi", "Kyoto", "Lima", "Oslo", "Porto", "Tunis"]

random.seed(1)
with open("chat.jsonl", "w") as file:
    for _ in range(300):
        name, age, city = random.choice(NAMES), random.randint(18, 90), random.choice(CITIES)
        messages = [
            {"role": "user", "content": f"{name} is {age} and lives in {city}."},
            {"role": "assistant", "content": json.dumps({"name": name, "age": age, "city": city})},
        ]
        print(json.dumps({"messages": messages}), file=file)
