"""`--compare`: a program runs on ONNX Runtime, and each of its calls on Headrace too.

`sessions` catches the calls, `shadow` repeats them, `difference` measures how far two results are
apart, `blame` finds the node at fault, and `journal` gathers and reports it all.
"""
