"""What a figure holds."""

from matplotlib.text import Text


def line(axes, label):
    return next(found for found in axes.lines if found.get_label() == label).get_data()


def titles(figure):
    return [axes.get_title() for axes in figure.axes]


def words(figure):
    return " | ".join(text.get_text() for text in figure.findobj(Text))
