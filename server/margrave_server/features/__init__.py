"""From a table's cells and labels to the rows that a model learns from.

inference.py gives each column a type, and each type is one encoder: numbers.py, dates.py,
categories.py and text.py, which all meet encoder.py. A `Preparation` holds the fitted encoders, and
is stored with the model. The other modules serve one of these steps:

    the input           table, reshape, names, labels
    a column's type     text_columns, number_columns, identifiers
    a cell's value      rules, number_formats, decimal_marks, date_formats, shapes
    scaling             blocks, moments, outliers, scaling
    the result          output, units, faults
"""
