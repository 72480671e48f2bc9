       01  CUSTOMER-RECORD.
           05  CUST-ID        PIC 9(4).
           05  CUST-NAME      PIC X(16).
           05  REGION         PIC X.
               88  WEST       VALUE 'W'.
           05  BALANCE        PIC S9(5)V99 COMP-3.
